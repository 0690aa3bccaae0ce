"""A small table in the layout of each producer. All hold the same two features and two samples."""

# ruff: noqa: E501

import numpy as np
import pytest

from featmatch import InputError, read
from featmatch.chemistry.spectra import spectra_of

LAYOUTS = {
    "XCMS": """
        mzmed¦mzmin¦mzmax¦rtmed¦rtmin¦rtmax¦npeaks¦KO¦WT¦A¦B¦isotopes¦adduct¦pcgroup¦fold¦pvalue
        FT1¦118.0863¦118¦119¦30¦28¦33¦2¦1¦1¦1000¦2000¦¦¦1¦2¦0.1
        FT2¦205.0972¦205¦206¦90¦87¦94¦2¦2¦0¦3000¦4000¦¦¦2¦1.3¦0.2""",
    "XCMS Online": """
        featureidx,name,fold,updown,mzmed,rtmed,npeaks,KO,maxint,mean1,sd1,A,B
        1,M118T1,2,UP,118.0863,0.5,2,2,900,1500,707,1000,2000
        2,M205T2,1.3,UP,205.0972,1.5,2,1,800,3500,707,3000,4000""",
    "MZmine": """
        row ID,row m/z,row retention time,row identity (main ID),row ion mobility,A Peak status,A Peak m/z,A Peak height,B Peak status,B Peak m/z,B Peak height,
        1,118.0863,0.5,Valine,0.7,DETECTED,118.1,1000,DETECTED,118.1,2000,
        2,205.0972,1.5,,0.8,DETECTED,205.1,3000,DETECTED,205.1,4000,""",
    "MZmine modular": """
        id,area,rt,mz,compound_db_identity:compound_name,spectral_db_matches:compound_name,spectral_db_matches:precursor_mz,datafile:A:height,datafile:A:area,datafile:B:height,datafile:B:area
        1,2000,0.5,118.0863,Valine,,,5,1000,6,2000
        2,4000,1.5,205.0972,,,205,7,3.0E3,8,4.0E3""",
    "MS-DIAL": """
        ¦¦¦¦¦¦¦Class¦A¦A¦NA¦NA
        ¦¦¦¦¦¦¦File type¦Sample¦Blank¦NA¦NA
        ¦¦¦¦¦¦¦Batch ID¦1¦2¦Average¦Stdev
        Alignment ID¦Average Rt(min)¦Average Mz¦Metabolite name¦Reference m/z¦Simple dot product¦Matched peaks percentage¦MS/MS spectrum¦A¦B¦A¦A
        0¦0.5¦118.0863¦Valine¦118.1¦0.9¦0.8¦72.1:9¦1000¦2000¦1500¦707
        1¦1.5¦205.0972¦no MS2: Tryptophan¦205.1¦0.1¦0.2¦¦3000¦4000¦3500¦707""",
    "Progenesis QI": """
        ,,,,,Normalised abundance,,Raw Abundance,,,,
        ,,,,,case,,case,,Tags,,
        Compound,Neutral mass (Da),m/z,Retention time (min),Identifications,A,B,A,B,ok,Accepted Description,Score
        0.50_117.0790n,117.079,118.0863,0.5,3,1000,2000,9,9,x,Valine,40
        1.50_205.0972m/z,,205.0972,1.5,0,3000,4000,9,9,,,""",
    "Compound Discoverer": """
        Checked,Name,Molecular Weight,RT [min],Reference Ion,Area (Max.),Group Area: x,Norm. Area: A (F1),Norm. Area: B (F2),Peak Rating: A (F1)
        FALSE,Valine,117.079024,0.5,[M+H]+1,2000,1500,1000,2000,8
        ,Checked,Name,Formula,Best Match,Molecular Weight,,,,
        ,FALSE,Betaine,C5 H11 N O2,91.7,117.079,,,,
        ,FALSE,Norvaline,C5 H11 N O2,80.1,117.079,,,,
        FALSE,,204.089924,1.5,[M+H]+1,4000,3500,3000,4000,7""",
    "MetaboScape": """
        SHARED_NAME,FEATURE_ID,RT,PEPMASS,CCS,NAME_METABOSCAPE,ADDUCT,MaxIntensity,sex_1_MeanIntensity,A,B
        1,1,30,117.079024,120,Valine,ION=[M+H]+,2000,1500,1000,2000
        2,2,90,408.179847,150,,ION=[M+H+H]2+,4000,3500,3000,4000""",
    "asari": """
        id_number¦mz¦rtime¦rtime_left_base¦peak_area¦snr¦detection_counts¦A¦B
        F0¦118.0863¦30¦28¦3000¦50¦2¦1000¦2000
        F1¦205.0972¦90¦88¦7000¦60¦2¦3000¦4000""",
    "El-MAVEN": """
        label,metaGroupId,groupId,goodPeakCount,medMz,medRt,compound,parent,A,B
        ,,,,,,,,,
        g,1,1,2,118.0863,0.5,Valine,118.0863,1000,2000
        b,2,2,2,205.0972,1.5,205.097200@1.5,205.0972,3000,4000""",
    "OpenMS TextExporter": """
        #MAP¦id¦filename¦label¦size
        #CONSENSUS¦rt_cf¦mz_cf¦intensity_cf¦rt_0¦intensity_0¦rt_1¦intensity_1
        MAP¦1¦C:\\data\\B¦¦2
        MAP¦0¦data/A¦¦2
        CONSENSUS¦30¦118.0863¦1500¦30¦1000¦31¦2000
        PEPTIDE¦30¦118
        CONSENSUS¦90¦205.0972¦3500¦90¦3000¦91¦4000""",
    "Agilent compound table": """
        Compound Name,Formula,Mass,RT,CAS ID,A,B
        1,,118.0863,0.5,,1000,2000
        2,,205.0972,1.5,,3000,4000""",
    "MetaboLights MAF": """
        database_identifier¦metabolite_identification¦mass_to_charge¦modifications¦retention_time¦taxid¦smallmolecule_abundance_std_error_sub¦id¦A¦B
        CHEBI:16414¦Valine¦118.0863¦0.5¦¦9606¦¦7¦1000¦2000
        ¦unknown¦205.0972¦1.5¦¦9606¦¦7¦3000¦4000""",
    "Metabolomics Workbench": """
        #METABOLOMICS WORKBENCH STUDY_ID:ST000001
        MS:ION_MODE    ¦POSITIVE
        MS_METABOLITE_DATA_START
        Samples¦A¦B
        Factors¦Sex:F¦Sex:M
        Valine¦1000¦2000
        Unknown 2,5¦3000¦4000
        MS_METABOLITE_DATA_END
        METABOLITES_START
        metabolite_name¦moverz_quant¦ri¦ri_type
        Unknown 2_5¦205.0972¦90¦RT (sec)
        Valine¦118.0863¦30¦RT (sec)
        METABOLITES_END""",
    "MetaboAnalyst layout": "Sample,A,B\nLabel,x,QC\n118.0863__30,1000,2000\n205.0972__90,3000,4000",
    "GromovMatcher input": ",f1,f2\nm/z,118.0863,205.0972\nRT,0.5,1.5\nA,1000,3000\nB,2000,4000",
    "Eclipse input": """
        Compound_ID,MZ,RT,Intensity,Annotation_ID,A,B
        c1,118.0863,0.5,1500,Valine,1000,2000
        c2,205.0972,1.5,3500,,3000,4000""",
}


def assert_standard(study, samples=("A", "B")):
    assert list(study.obs_names) == list(samples)
    assert study.X.tolist() == [[1000, 3000], [2000, 4000]]
    np.testing.assert_allclose(study.var["mz"], [118.0863, 205.0972], atol=1e-5)
    np.testing.assert_allclose(study.var["rt"], [0.5, 1.5])


@pytest.mark.parametrize("producer", LAYOUTS)
def test_layout(producer, read_text):
    study = read_text(LAYOUTS[producer])
    assert study.uns["featmatch"]["reading"]["format"] == producer
    assert_standard(study)
    assert study.var["name"].dropna().tolist() == ["Valine"] * ("Valine" in LAYOUTS[producer])


@pytest.mark.parametrize(
    "text",
    [
        "Sample,Label,118.0863/0.5,205.0972/1.5\nA,x,1000,3000\nB,y,2000,4000",
        "Sample,A,B\n0.500/118.0863,1000,2000\n1.500/205.0972,3000,4000",
        "mz_rt¦ A¦ B\n118.0863_0.5¦1000¦2000\n205.0972_1.5¦3000¦4000",
        "m/z,118.0863,205.0972\nRT,0.5,1.5\nA,1000,3000\nB,2000,4000",
        "\n".join(LAYOUTS["MS-DIAL"].split("\n")[4:]),
        """,,,Raw abundance,,
           ,,,case,control,
           Compound,m/z,Retention time (min),A,B,Score
           c1,118.0863,0.5,1000,2000,40
           c2,205.0972,1.5,3000,4000,30""",
        """m/z meas.,M meas.,RT [min],ΔRT,Boxplot,Name,A,B
           118.0863,117.079,0.5,0.1,1500,,1000,2000
           205.0972,204.09,1.5,0.2,3500,,3000,4000""",
        """label,groupId,medMz,medRt,parent,ms2EventCount,ticMatched,dotProduct,ms2purity,A,B
           ,,,,,,,,,case,control
           ,1,118.0863,0.5,118.0863,2,0.4,0.9,0.8,1000,2000
           ,2,205.0972,1.5,205.0972,3,0.5,0.8,0.7,3000,4000""",
        """groupId,medMz,medRt,parent,A (intensity),B (intensity),A (RT width),B (RT width),
           1,118.0863,0.5,118.0863,1000,2000,0.1,0.1,
           2,205.0972,1.5,205.0972,3000,4000,0.2,0.1,""",
        """m/z,RT [min],Area: A (F1),Area: B (F2),Peak Rating: A (F1)
           118.0863,0.5,1000,2000,8
           205.0972,1.5,3000,4000,7""",
        """Calc..MW,m.z,RT..min.,Area..Max..,Area..A..F1.,Area..B..F2.,Gap.Status..A..F1.
           117.079,118.0863,0.5,2000,1000,2000,1
           204.09,205.0972,1.5,4000,3000,4000,1""",
        """#METABOLOMICS WORKBENCH
           MS_METABOLITE_DATA_START
           Samples¦A¦B
           0.50_118.0863m/z¦1000¦2000
           1.50_205.0972m/z¦3000¦4000
           MS_METABOLITE_DATA_END
           METABOLITES_START
           Compound¦Quant m/z¦Ret. Index
           0.50_118.0863m/z¦¦250000
           1.50_205.0972m/z¦¦350000
           METABOLITES_END""",
    ],
)
def test_variants_of_layouts(text, read_text):
    assert_standard(read_text(text))


@pytest.mark.parametrize(
    "first", ["1/118.0863mz/0.50min (PC 16:0/18:1)", "1/PC 16:0/18:1/118.0863mz/0.50min/0.812"]
)
def test_mzmine_export_for_metaboanalyst(first, read_text):
    study = read_text(f"Filename,A,B\ndose,0,5\n{first},1000,2000\n2/205.0972mz/1.50min,3000,4000")
    assert_standard(study)
    assert study.var["name"].dropna().tolist() == ["PC 16:0/18:1"]
    assert study.obs["class"].tolist() == [0, 5]


def test_openms_consensus_features_without_record_types(read_text):
    study = read_text("""
        #Consensus features extracted from x.consensusXML
        #rt_cf¦mz_cf¦intensity_cf¦rt_0¦intensity_0¦rt_1¦intensity_1
        30¦118.0863¦1500¦30¦1000¦31¦2000
        90¦205.0972¦3500¦90¦3000¦91¦4000""")
    assert_standard(study, ["intensity_0", "intensity_1"])


@pytest.mark.parametrize(
    "text",
    [
        "#FEATURE¦rt¦mz¦intensity¦rt_start\nFEATURE¦30¦118.0863¦1000¦28",
        "[peak]id_number¦mz¦rtime¦name_1st_guess\nF1¦118.0863¦30¦Valine",
        "PeakID¦Title¦RT left(min)¦RT (min)¦Precursor m/z¦Height¦Model masses\n0¦Unknown¦0.4¦0.5¦118.0863¦9¦118",
        "Compound,Accepted?,Description,m/z,Retention time (min),Chromatographic peak width (min)\nc1,,Valine,118.0863,0.5,0.1",
    ],
)
def test_lists_of_features_have_no_samples_and_guesses_are_no_names(text, read_text):
    study = read_text(text)
    assert study.n_obs == 0
    assert study.var[["mz", "rt"]].to_numpy().tolist() == [[118.0863, 0.5]]
    assert study.var["name"].isna().all()


def test_damaged_records_are_refused(read_text):
    with pytest.raises(InputError, match="row 7: 'CONSENSU' is not a kind of row"):
        read_text(LAYOUTS["OpenMS TextExporter"].replace("CONSENSUS¦90", "CONSENSU¦90"))
    with pytest.raises(InputError, match="needs tabs"):
        read_text(LAYOUTS["Metabolomics Workbench"].replace("¦", ";"))


def test_a_maf_row_that_lists_several_ions_has_no_mz(read_text):
    var = read_text(LAYOUTS["MetaboLights MAF"].replace("118.0863", "118.0863|140.068")).var
    np.testing.assert_array_equal(var["mz"], [np.nan, 205.0972])
    assert var["listed mass_to_charge"].iloc[0] == "118.0863|140.068"


def test_sample_information_is_kept(read_text):
    obs = read_text(LAYOUTS["MS-DIAL"]).obs
    assert obs[["sample_type", "batch", "class"]].to_numpy().tolist() == [
        ["sample", 1, "A"],
        ["blank", 2, "A"],
    ]
    assert read_text(LAYOUTS["Progenesis QI"]).obs["class"].tolist() == ["case", "case"]
    assert read_text(LAYOUTS["MetaboAnalyst layout"]).obs["sample_type"].tolist() == [
        "sample",
        "qc",
    ]


def test_the_other_block_can_be_chosen(read_text):
    study = read_text(LAYOUTS["Progenesis QI"], sample_columns="Raw abundance*")
    assert study.X.tolist() == [[9, 9], [9, 9]]


@pytest.mark.parametrize(
    "text",
    [
        "Compound,A,B\n117.079@0.5,1,2\n204.0899@1.5,3,4",
        "Mass_RT¦A¦B\n117.0790_0.5¦1¦2\n204.0899_1.5¦3¦4",
        """# Created by MassProfiler
           Compound¦A(raw)¦B(raw)¦A(normalized)¦Frequency¦Mass¦Retention Time¦CompositeSpectrum
           117.079@0.5¦1¦2¦0¦2¦117.079¦0.5¦(118.08, 9)
           204.0899@1.5¦3¦4¦0¦2¦204.0899¦1.5¦(205.09, 9)""",
        """Compound Name,Formula,Mass,RT,CAS ID,A,B
           Valine,C5 H11 N O2,117.079,0.5,,1,2
           Tryptophan,C11 H12 N2 O2,204.0899,1.5,,3,4""",
        """Mass (avg),RT (avg),Found,[Mass] A,[Area] A,[Area] B,[Score (Tgt)] A
           117.079,0.5,2,117.08,1,2,99
           204.0899,1.5,2,204.09,3,4,98""",
        "Bucket label,A,B\n117.079 Da 30.0 s,1,2\n204.0899 Da 90.0 s,3,4",
        "Calc. MW,RT [min],Area: A (F1),Area: B (F2)\n117.079,0.5,1,2\n204.0899,1.5,3,4",
    ],
)
def test_neutral_masses_alone(text, read_text):
    study = read_text(text)
    assert list(study.obs_names) == ["A", "B"]
    assert study.var["mz"].isna().all()
    assert study.var[["neutral_mass", "rt"]].to_numpy().tolist() == [
        [117.079, 0.5],
        [204.0899, 1.5],
    ]


def test_group_areas_are_not_samples(read_text):
    text = "Calc. MW,RT [min],Group Area: x\n117.079,0.5,1"
    with pytest.raises(InputError, match="--sample-columns"):
        read_text(text)
    assert read_text(text, sample_columns="Group Area*").n_obs == 1


def test_a_copy_of_the_mz_is_no_retention_time(read_text):
    assert read_text("mz,rt,S1\n118.1,118.1,5\n205.1,205.1,6").var["rt"].isna().all()


def test_xcms_times_that_were_converted_to_minutes(read_text):
    header = "name,mz,mzmin,rt,rtmin,rtmax,npeaks\n"
    assert read_text(header + "M200T2874,200.1,200,47.9,47.9,47.9,1").var["rt"].iloc[0] == 47.9
    assert read_text(header + "FT1,200.1,200,12,11.95,12.05,1").var["rt"].iloc[0] == 12
    assert read_text(header + "FT1,200.1,200,12,10,14,1").var["rt"].iloc[0] == 0.2


def test_workflow4metabolomics(write):
    matrix = write("name¦A¦B\nM118T30¦1000¦2000\nM205T90¦3000¦4000", "x_dataMatrix.tsv")
    assert read(matrix).var["mz"].isna().all()
    write("name¦mz¦rt\nM1T1¦1.1¦1", "other_variableMetadata.tsv")
    write("name¦mz¦rt\nM205T90¦205.0972¦90\nM118T30¦118.0863¦30", "x_variableMetadata.txt")
    write("sampleMetadata¦sampleType¦batch\nB¦pool¦b2\nA¦sample¦b1", "x_sampleMetadata.tsv")
    study = read(matrix)
    assert_standard(study)
    assert study.obs[["sample_type", "batch"]].to_numpy().tolist() == [
        ["sample", "b1"],
        ["qc", "b2"],
    ]
    write("name¦mz¦rt\nM205T90¦205.0972¦90", "x_variableMetadata.txt")
    with pytest.raises(InputError, match="no row for 'M118T30'"):
        read(matrix)


def test_workbench_results_follow_their_mwtab(write):
    name = "ST000001_AN000002_Results.txt"
    results = write("Mass_RT¦A¦B\n118.0863_30¦1000¦2000\n205.0972_90¦3000¦4000", name)
    mwtab = write(
        f"#METABOLOMICS WORKBENCH\nMS:MS_RESULTS_FILE ¦{name}¦Has m/z:Yes¦RT units:Seconds",
        "ST000001_AN000002.txt",
    )
    assert_standard(read(results))
    with pytest.raises(InputError, match=f"Give {name}"):
        read(mwtab)


@pytest.mark.parametrize("producer", LAYOUTS)
def test_damage_gives_an_input_error_and_nothing_else(producer, write, read_damaged):
    read_damaged(write(LAYOUTS[producer]), times=12)


def test_mwtab_rows_may_lack_their_last_empty_cell(read_text):
    assert_standard(read_text(LAYOUTS["Metabolomics Workbench"].replace("90¦RT (sec)", "90")))


def test_msdial_with_ion_mobility(read_text):
    study = read_text("""
        Alignment ID¦Average Rt(min)¦Average Mz¦Average mobility¦Average CCS¦MS/MS spectrum¦A¦B
        0¦0.5¦118.0863¦-1¦null¦null¦1100¦2200
        1¦0.5¦118.0863¦0.6¦125.1¦55.05:20 72.08:100¦1000¦2000
        2¦1.5¦205.0972¦-1¦null¦null¦3000¦4000""")
    assert_standard(study)
    np.testing.assert_array_equal(study.var["ccs"], [125.1, np.nan])
    assert spectra_of(study).peaks(0)[0] == pytest.approx([55.05, 72.08])


@pytest.mark.parametrize(
    "text",
    [
        """mzmed¦rtmed¦isotopes¦adduct¦pcgroup
           181.07¦60¦[1][M]+¦[M+H]+ 180.06¦4
           182.07¦60¦[1][M+1]+¦¦4
           203.05¦60¦¦[M+Na]+ 180.06¦4
           219.03¦60¦¦[M+K]+ 180.06 [M+H]+ 218.02¦4""",
        """row ID,row m/z,row retention time,correlation group ID,annotation network number
           1,181.07,1,4,9
           2,182.07,1,4,9
           3,203.05,1,4,9
           4,219.03,1,4,""",
        """Alignment ID¦Average Rt(min)¦Average Mz¦Post curation result¦Isotope tracking parent ID
           1¦1¦181.07¦ion correlated with 4¦null
           2¦1¦182.07¦¦1
           3¦1¦203.05¦adduct linked to 1_[M+H]+; similar chromatogram in higher mz_4¦null
           4¦1¦219.03¦¦null""",
    ],
    ids=["CAMERA", "MZmine", "MS-DIAL"],
)
def test_the_producers_ion_families(text, read_text):
    var = read_text(text).var
    assert var["ion_family"].notna().tolist() == [True, True, True, False]
    assert var["ion_family"].nunique() == 1
    if "pcgroup" in text:
        np.testing.assert_array_equal(var["isotope"], [0, 1, np.nan, np.nan])
        assert var["ion_group"].nunique() == 1


def test_names_that_a_user_added_to_an_export(read_text):
    var = read_text("row ID,row m/z,Metabolite,A Peak area\n1,118.0863,Valine,5\n2,205.1,,6").var
    assert var["name"].dropna().tolist() == ["Valine"]


def test_placeholders_are_no_database_ids(read_text):
    text = "groupId,medMz,medRt,compoundId,parent,A\n1,118.0863,0.5,118.086300@0.500000,118,5"
    assert read_text(text).var["database_id"].isna().all()


def test_agilent_masses_of_named_compounds_are_neutral(read_text):
    var = read_text("Compound Name,Formula,Mass,RT,CAS ID,A\nDG 29:0,,548.4406,3.4,,5").var
    assert var["neutral_mass"].tolist() == [548.4406]


def test_an_annotation_of_mzmine_stays_whole(read_text):
    fields = ("compound_name", "mol_formula", "ion_adduct", "inchi_key")
    modules = [
        f"{x}:{field}" for x in ("spectral_db_matches", "manual_annotation") for field in fields
    ]
    creatine = "Creatine,C4H9N3O2,[M+Na]+,CVSVTCORWBXHQV-UHFFFAOYSA-N"
    var = read_text(f"""
        id,mz,rt,{",".join(modules)},datafile:a.mzML:area
        1,132.1019,1,{creatine},Leucine,C6H13NO2,,,5
        2,154.0587,2,{creatine},,,,,6""").var
    found = var[["name", "formula", "adduct", "inchikey"]].fillna("").to_numpy().tolist()
    assert found == [["Leucine", "C6H13NO2", "", ""], creatine.split(",")]
